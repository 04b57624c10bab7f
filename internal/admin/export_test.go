package admin

// Rights returns what each route under /api asks of a user, by its pattern.
func Rights() map[string]string {
	rights := map[string]string{}
	for _, r := range routes {
		rights[r.pattern] = "monitor"
		if r.needs >= admin {
			rights[r.pattern] = "admin"
		}
	}
	return rights
}
