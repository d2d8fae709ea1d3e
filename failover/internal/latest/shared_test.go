package latest

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAnswerIsSharedAndStandsInOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finds, takes := 0, time.Second
		answer := Share(t.Context(), StatusReuse, func(context.Context) int {
			time.Sleep(takes)
			finds++
			return finds
		})
		want := func(got *int, wanted int) {
			t.Helper()
			if (got == nil) != (wanted == 0) || (got != nil && *got != wanted) {
				t.Errorf("the answer is not number %d", wanted)
			}
		}
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() { want(answer.Get(t.Context()), 1) })
		}
		callers.Wait()
		want(answer.Get(t.Context()), 1)
		time.Sleep(time.Minute)
		want(answer.ForScrape(), 2)

		takes = 20 * time.Second
		time.Sleep(StatusReuse)
		began := time.Now()
		if want(answer.ForScrape(), 2); time.Since(began) != briefWait {
			t.Errorf("a scrape with a recent answer waited %v", time.Since(began))
		}
		time.Sleep(takes + standInLife)
		want(answer.ForScrape(), 0)
		want(answer.Get(t.Context()), 4)
	})
}
