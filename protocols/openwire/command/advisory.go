package command

// An Advisory is the command that an advisory message carries. It is a ConnectionAdvisory, a ConsumerAdvisory, a RemoveInfo or a DestinationInfo.
type Advisory interface {
	// appendObject appends the command as a nested object.
	appendObject(w writer, version int32) writer
}

// A ConnectionAdvisory is a ConnectionInfo as a broker tells of it, which is without the password.
type ConnectionAdvisory struct {
	ID                      ID
	ClientID, User, Address []byte
}

func (c *ConnectionAdvisory) appendObject(w writer, _ int32) writer {
	w = w.object(TypeConnectionInfo).header().id(&c.ID).string(c.ClientID).null().string(c.User)
	w = append(w.null(), 0, 0, 0, 0, 0) // it has no path of brokers, and none of its five flags is set
	return w.string(c.Address)
}

// A ConsumerAdvisory is a ConsumerInfo with the client id of its connection.
type ConsumerAdvisory struct {
	ConsumerInfo
	ClientID []byte
}

func (c *ConsumerAdvisory) appendObject(w writer, version int32) writer {
	w = w.object(TypeConsumerInfo).header().id(&c.ID).bool(c.Browser).destination(c.Destination).int32(c.Prefetch)
	w = w.int32(0).bool(false).string(c.Selector) // it has no limit of pending messages, and no thread of its own
	if version >= 10 {
		w = w.string(c.ClientID)
	}
	w = w.string(c.SubscriptionName).bool(c.NoLocal).bool(c.Exclusive).bool(c.Retroactive).byte(byte(c.Priority))
	// These are the path of brokers, a predicate, three flags and the path of consumers, which only brokers use.
	return append(w, 0, 0, 0, 0, 0, 0)
}

func (r *RemoveInfo) appendObject(w writer, _ int32) writer {
	return w.object(TypeRemoveInfo).header().id(&r.ID).int64(r.LastDelivered)
}

// A DestinationInfo names no connection here, and has no timeout and no path of brokers.
func (d *DestinationInfo) appendObject(w writer, _ int32) writer {
	return w.object(TypeDestinationInfo).header().null().destination(d.Destination).bool(d.Removes).int64(0).null()
}
