// Two goroutines make, parse, count and store web logs, for as many seconds as the argument says.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand"
	"os"
	"regexp"
	"sort"
	"sync"
	"time"
)

type request struct {
	User  int
	Path  string
	Bytes int
}

var itemPath = regexp.MustCompile(`^/(\w+)/(\d+)$`)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func makeLog(random *rand.Rand) []byte {
	requests := make([]request, 2000)
	for i := range requests {
		path := fmt.Sprintf("/items/%d", random.Intn(900))
		requests[i] = request{random.Intn(5000), path, random.Intn(1 << 20)}
	}
	text, err := json.Marshal(requests)
	check(err)
	return text
}

func rank(text []byte) []string {
	var requests []request
	check(json.Unmarshal(text, &requests))
	totals := map[string]int{}
	for _, r := range requests {
		totals[itemPath.FindStringSubmatch(r.Path)[2]] += r.Bytes
	}
	var items []string
	for item := range totals {
		items = append(items, item)
	}
	sort.Slice(items, func(a, b int) bool { return totals[items[a]] > totals[items[b]] })
	return items
}

func work(id int, end time.Time) {
	random := rand.New(rand.NewSource(int64(id)))
	file, err := os.Create(fmt.Sprintf("top-%d", id))
	check(err)
	defer file.Close()
	for time.Now().Before(end) {
		for _, item := range rank(makeLog(random))[:100] {
			_, err = fmt.Fprintln(file, item)
			check(err)
		}
	}
}

func main() {
	duration, err := time.ParseDuration(os.Args[1] + "s")
	check(err)
	var workers sync.WaitGroup
	for id := 0; id < 2; id++ {
		workers.Add(1)
		go func(id int) {
			defer workers.Done()
			work(id, time.Now().Add(duration))
		}(id)
	}
	workers.Wait()
}
