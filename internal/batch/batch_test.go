package batch

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
)

func TestABatchIsWhatArrivedDuringTheCommitBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		commits, failure := make(chan []int), errors.New("refused")
		g := New(func(items []int) error {
			commits <- items
			return failure
		})
		for _, items := range [][]int{{1}, {2, 3}, {4}} {
			go func() {
				if err := g.Do(t.Context(), items, 0); !errors.Is(err, failure) {
					t.Errorf("%v got %v, not the commit's error", items, err)
				}
			}()
			synctest.Wait()
		}
		if got := fmt.Sprint(<-commits, <-commits); got != "[1] [2 3 4]" {
			t.Errorf("the commits were %s", got)
		}
		synctest.Wait()
	})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stalled := make(chan struct{})
		defer close(stalled)
		g := New(func([]int) error { <-stalled; return nil })
		for range 2 { // one commits, one waits
			go func() { _ = g.Do(context.Background(), []int{1}, waitingBytes) }()
			synctest.Wait()
		}
		if err := g.Do(t.Context(), []int{1}, 1); !errors.Is(err, ErrOverloaded) {
			t.Errorf("got %v", err)
		}
	})
}
