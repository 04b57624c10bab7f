package core

// network returns nil while the gateway stands alone.
func (b *Broker) network() Network {
	if n := b.joined.Load(); n != nil {
		return *n
	}
	return nil
}

// Join makes a gateway that has stood alone part of a network, which hears of all the demand that there is.
func (b *Broker) Join(n Network) error {
	if err := n.Open(b); err != nil {
		return err
	}
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.joined.Store(&n)
	for bound := range b.bindings.All() {
		if q := bound.queue; q.owned {
			b.want(q.groupDemand(), 1, 0)
		} else {
			b.wantBinding(bound)
		}
	}
	b.clients.bySerial.Scan(func(_ uint64, c *Client) bool {
		for _, source := range c.sources.Items() {
			b.wantQueue(source, 1)
		}
		return true
	})
	b.generation.Add(1)
	return nil
}
