package admin

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/schedule"
)

const (
	// The listings together weigh at most maxListingsWeight, unless one alone does. A listing weighs one for each
	// message that it remembers, and at least minListingWeight. That leaves room for the many small ones that an open
	// console abandons, one each second.
	maxListingsWeight = 2_000_000
	minListingWeight  = 1000
	listingLifetime   = 5 * time.Minute
	maxTokenLength    = 64
)

// A scheduleCursor says where a page of scheduled messages begins.
type scheduleCursor struct {
	schedule.Position
	// token names what the gateway remembers of the earlier pages. It is empty if no message on them repeats.
	token string
}

func (c scheduleCursor) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%d-%d-%s", c.Due, c.Serial, c.token), "-")
}

func parseScheduleCursor(after string) (c scheduleCursor, err error) {
	if after == "" {
		return c, nil
	}
	dueText, rest, _ := strings.Cut(after, "-")
	serialText, token, _ := strings.Cut(rest, "-")
	due, dueErr := strconv.ParseInt(dueText, 10, 64)
	serial, serialErr := strconv.ParseUint(serialText, 10, 64)
	if dueErr != nil || serialErr != nil || len(token) > maxTokenLength {
		return c, errBadAfter
	}
	return scheduleCursor{schedule.Position{Due: due, Serial: serial}, token}, nil
}

// scheduleListings keeps listings between their pages, so that a repeating message is on one page only. A position
// alone would let the messages that repeat faster than a client pages fill page after page, without end.
type scheduleListings struct {
	mu     sync.Mutex
	kept   []*keptListing // kept has the least recently used listing first.
	weight int
}

type keptListing struct {
	token   string
	listing *schedule.Listing
	expiry  *time.Timer
}

// resume returns the listing that goes on at a cursor. If that has been forgotten, a new one begins there.
func (s *scheduleListings) resume(c scheduleCursor) *schedule.Listing {
	listing := s.take(c.token)
	if listing == nil {
		listing = new(schedule.Listing)
	}
	listing.Seek(c.Position)
	return listing
}

// take removes a listing, so that only one request uses it at a time. It returns nil for an unknown token.
func (s *scheduleListings) take(token string) *schedule.Listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.remove(token)
}

// remove is take for a caller that holds s.mu.
func (s *scheduleListings) remove(token string) *schedule.Listing {
	i := slices.IndexFunc(s.kept, func(k *keptListing) bool { return k.token == token })
	if i < 0 {
		return nil
	}
	kept := s.kept[i]
	kept.expiry.Stop()
	s.kept = slices.Delete(s.kept, i, i+1)
	s.weight -= weightOf(kept.listing)
	return kept.listing
}

func weightOf(listing *schedule.Listing) int { return max(listing.Remembered(), minListingWeight) }

// keep stores a listing under its token, or under a new one if that is empty, and returns the cursor of its next page.
func (s *scheduleListings) keep(token string, listing *schedule.Listing) scheduleCursor {
	if listing.Remembered() == 0 {
		return scheduleCursor{Position: listing.Next()}
	}
	if token == "" {
		token = rand.Text()
	}
	cursor := scheduleCursor{listing.Next(), token}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(token) // Two requests may have come with the same token at once.
	s.weight += weightOf(listing)
	for s.weight > maxListingsWeight && len(s.kept) > 0 {
		s.remove(s.kept[0].token)
	}
	expiry := time.AfterFunc(listingLifetime, func() { s.take(token) })
	s.kept = append(s.kept, &keptListing{token, listing, expiry})
	return cursor
}
