package campaign

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	fake "github.com/onceward/onceward/internal/fakesupplier"
)

// fate is what a supplier has in store for one job. The zero fate leaves it to the storms.
type fate struct {
	behave     fake.Behave
	failsLater bool // where a webhook reports on the order
}

// fates are each met by one job in fateOdds. A payload names its fate by the index.
var fates = []fate{
	{behave: fake.Always(fake.ErrorIn200)},
	{behave: fake.Script(fake.Deny)},
	{behave: fake.Script(fake.Throttle)},
	{behave: fake.Script(fake.HangUp)},
	{behave: fake.Script(fake.BadGateway)},
	{behave: fake.Script(fake.ActThenRedirect)},
	{behave: fake.Script(fake.ActThenNUL)},
	{behave: fake.Script(fake.Throttle, fake.ActThenHangUp)},
	// A refusal of the second request says nothing of the first.
	{behave: fake.Script(fake.ActThenFail, fake.Reject)},
	{behave: fake.Script(fake.ActThenHangUp, fake.Deny)},
	{behave: fake.Script(fake.ActThenFail, fake.Throttle)},
	{failsLater: true},
}

const (
	fateOdds   = 250
	fatePrefix = `{"fate":`
)

func fateIn(payload string) fate {
	digits, _, _ := strings.Cut(strings.TrimPrefix(payload, fatePrefix), ",")
	if i, err := strconv.Atoi(digits); err == nil && i < len(fates) {
		return fates[i]
	}
	return fate{}
}

// order is one job as the panel knows it.
type order struct {
	job.Request
	cancels   bool // the panel will try to
	scheduled bool // a little ahead, so that a cancel usually wins
}

// orderOf makes the same order of a seed and a key every time, so the audit needs no copy of it.
func orderOf(seed uint64, key int) order {
	random := rand.New(rand.NewPCG(seed, uint64(key)*0x9e3779b97f4a7c15))
	o := order{cancels: random.IntN(100) == 0}
	o.scheduled = random.IntN(100) == 0 || o.cancels && random.IntN(2) == 0
	o.IdempotencyKey, o.Supplier = strconv.Itoa(key), supplierNames[random.IntN(len(supplierNames))]
	// Decoding and encoding this again would change its bytes.
	o.Payload = fmt.Appendf(nil, fatePrefix+`%d,"amount":%d%d.10,"note":"é<\u0000\u00e9"}`, random.IntN(fateOdds), random.Uint64()|1, key)
	if rank := random.IntN(30); rank < len(job.Priorities) {
		o.Priority = job.Priorities[rank]
	}
	return o
}
