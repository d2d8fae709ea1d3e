package regions

import (
	"reflect"
	"slices"
	"strings"
)

// homesOf lists the sections of the file that have a key.
func homesOf(key string) (homes []string) {
	var walk func(section string, t reflect.Type)
	walk = func(section string, t reflect.Type) {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct {
			return
		}
		for _, f := range fieldsOf(reflect.New(t).Elem()) {
			if f.key == key && !slices.Contains(homes, section) {
				homes = append(homes, section)
			}
			walk("`"+f.key+":`", f.value.Type())
		}
	}
	walk("the top level", reflect.TypeFor[Topology]())
	return homes
}

// nearest finds the key that word is most likely a slip for, or "".
func nearest(word string, keys []string) string {
	best, least := "", 0
	for _, key := range keys {
		if len(word) > 3*len(key) {
			continue
		}
		d := editDistance(word, key)
		if swapped(word, key) {
			d = 1
		}
		near := d <= max(len(key)/3, 1) || d <= 2 && len(key) > 3 ||
			len(word) > 2 && (strings.Contains(key, word) || strings.HasPrefix(word, key))
		if near && (best == "" || d < least) {
			best, least = key, d
		}
	}
	return best
}

// swapped reports whether two neighbouring letters have changed places.
func swapped(a, b string) bool {
	for i := 1; i < len(a) && len(a) == len(b); i++ {
		if a[:i-1]+a[i:i+1]+a[i-1:i]+a[i+1:] == b {
			return true
		}
	}
	return false
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
