package cli_test

import "testing"

func TestUsersOnATerminal(t *testing.T) {
	t.Parallel()
	g := start(t, fleetConfig)
	term := onTerminal(g.asBoss("users", "add", "alice", "--ask-password"))
	term.asksInSecret("Password:").types(secret).asksInSecret("Again:").types(secret).shows("Added 1 user").exits(0)
	lacks(t, term.screen.String(), secret)
	onTerminal(g.asBoss("users", "delete", "alice")).shows("Deleted 1 user.").exits(0)

	g.addWithSession("d1")
	g.addWithSession("d2")
	asking := onTerminal(g.asBoss("users", "delete", "d1", "d2")).shows("their 2 sessions")
	asking.interrupt()
	asking.exits(130)
	onTerminal(g.asBoss("users", "delete", "d1")).shows("[y/N]").types("").shows("1 session of theirs is left").exits(0)
	onTerminal(g.asBoss("users", "delete", "d2")).shows("[y/N]").types("y").shows("1 user and 1 session").exits(0)
}
