package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	headerCron = headerPrefix + "CRON"
	// maxCronLength is enough to list every minute, hour and day.
	maxCronLength = 512
)

var cronParser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)

// nextCronTime returns the first time after now that a cron entry names, in the gateway's time zone. Times are in milliseconds since 1970.
func nextCronTime(entry string, now int64) (int64, error) {
	// The parser would read a time zone before an equals sign, and open a file for it.
	err := errors.New("it is too long, or has an equals sign")
	var times cron.Schedule
	if len(entry) <= maxCronLength && !strings.Contains(entry, "=") {
		times, err = cronParser.Parse(entry)
	}
	if err != nil {
		return 0, fmt.Errorf(`header %s is %.60q, which cannot be read (%.100w); give minute, hour, day, month and weekday, as in "30 4 * * *"`, headerCron, entry, err)
	}
	next := times.Next(time.UnixMilli(now))
	if next.IsZero() {
		return 0, fmt.Errorf("header %s is %.60q, which names no time in the next five years; check its day and month", headerCron, entry)
	}
	return next.UnixMilli(), nil
}
