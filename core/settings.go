package core

// limits returns the Options as they were last reloaded.
func (b *Broker) limits() *settings { return b.settings.Load() }

type settings struct {
	Options
	defaultRules *rules
}

func (b *Broker) setLimits(opts Options) {
	opts.Policies = sortPolicies(opts.Policies)
	b.settings.Store(&settings{opts, &rules{maxRedeliveries: opts.MaxRedeliveries}})
}

// Reload takes the policies and limits of opts, for all queues and clients. It ignores the fields that only Open reads.
func (b *Broker) Reload(opts Options) {
	b.setLimits(opts)
	b.checkDisk()
	for next, more := uint64(0), true; more; {
		var batch []*queue
		b.mu.Lock() // not for reading, so that a queue that is being made is governed first
		b.stored.Ascend(next, func(id uint64, q *queue) bool {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.govern()
			batch, next = append(batch, q), id+1
			return len(batch) < sweepBatch
		})
		b.mu.Unlock()
		for _, q := range batch {
			q.update(func() {}) // a lower limit drops messages now
		}
		more = len(batch) == sweepBatch
	}
	b.generation.Add(1) // a route notes which of its targets have a quota
}
