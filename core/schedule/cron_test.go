package schedule_test

import (
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/schedule"
)

func TestCronJobRunsItsPlanAtEachTimeAndSurvivesARestart(t *testing.T) {
	run(t, func(g *gateway) {
		const minute = 60_000
		g.add(newMessage("jobs", "a"), schedule.Plan{Cron: "*/5 * * * *", Delay: 1000, Period: 2000, Repeats: 1})
		g.expect(5*minute + 999)
		sent := g.expect(1, "a")
		if schedule.MayHavePlan(&sent[0]) {
			g.Errorf("the message was published with the headers of its plan: %q", sent[0].Headers)
		}
		g.expect(2000, "a")
		g.expect(5*minute, "a", "a")
		g.expectJobs(1)

		// Of the times that pass during a stop, only the one that was waited for is made up for.
		g = g.restartAfter(time.Hour)
		g.expect(2000, "a", "a")
		g.expect(4 * minute)
		g.expect(minute, "a", "a")
	})
}
