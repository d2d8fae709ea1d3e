package regions

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestEveryKeyMistypedGetsItsLineAndItsName(t *testing.T) {
	var keys int
	var walk func(above, indent string, section reflect.Type)
	walk = func(above, indent string, section reflect.Type) {
		if section.Kind() == reflect.Slice {
			above, indent = above+indent+"-\n", indent+"  "
		}
		if section.Kind() == reflect.Slice || section.Kind() == reflect.Pointer {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			return
		}
		for _, f := range fieldsOf(reflect.New(section).Elem()) {
			key := f.key
			keys++
			for _, slip := range []string{key[:len(key)-1], key + "x", key[1:2] + key[:1] + key[2:], strings.ReplaceAll(key, "_", "-"), strings.ReplaceAll(key, "_", "")} {
				if slip == key {
					continue
				}
				_, err := Parse([]byte(above+indent+slip+": 1\n"), path)
				_, rest, _ := strings.Cut(fmt.Sprint(err), fmt.Sprintf("%s:%d: unknown key %q", path, 1+strings.Count(above, "\n"), slip))
				if problem, _, _ := strings.Cut(rest, "\n"); !strings.HasSuffix(problem, fmt.Sprintf("did you mean %q?", key)) {
					t.Errorf("%s for %s: %v", slip, key, err)
				}
			}
			walk(above+indent+key+":\n", indent+"  ", f.value.Type())
		}
	}
	if walk("", "", reflect.TypeFor[Topology]()); keys < 100 {
		t.Errorf("only %d keys were found", keys)
	}
}

func TestAKeyInTheWrongPlaceIsToldItsOwn(t *testing.T) {
	refuses(t, smallest+"policy: {timeout: 1s}", "14: unknown key \"timeout\" in policy (it is a key of `standby:`); the keys here are on_standby_loss")
	refuses(t, secured("insecure: true"), `14: unknown key "insecure" in security (it is a key of the top level)`)
}
