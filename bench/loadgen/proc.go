//go:build linux

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mib       = 1 << 20
	clockTick = 10 * time.Millisecond // USER_HZ
)

// pidList is a set of processes whose figures are read from /proc and summed.
type pidList []int

func (l *pidList) String() string { return fmt.Sprint([]int(*l)) }

func (l *pidList) Set(s string) error {
	for _, field := range strings.Split(s, ",") {
		pid, err := strconv.Atoi(field)
		if err == nil {
			_, err = os.Stat(fmt.Sprint("/proc/", pid))
		}
		if err != nil {
			return err
		}
		*l = append(*l, pid)
	}
	return nil
}

// cpu returns the processes' user and system time together. It reads their CPU clocks, because /proc counts in ticks,
// which are too coarse for a short load.
func (l pidList) cpu() (total time.Duration) {
	for _, pid := range l {
		clock := int32(^pid<<3 | 2) // This is how clock_getcpuclockid(3) names a process's clock.
		var used unix.Timespec
		_ = unix.ClockGettime(clock, &used) // a process that has ended counts as 0
		total += time.Duration(used.Nano())
	}
	return total
}

// memory returns the processes' resident bytes: in total, and those that no file backs.
func (l pidList) memory() (rss, anon float64) {
	for _, pid := range l {
		b, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		field := func(name string) (kib float64) {
			_, after, _ := strings.Cut(string(b), name)
			_, _ = fmt.Sscan(after, &kib) // a process that has ended counts as 0
			return kib
		}
		rss += field("VmRSS:") * 1024
		anon += field("RssAnon:") * 1024
	}
	return rss, anon
}

// watchMemory samples memory until the returned function records the peaks.
func (l pidList) watchMemory(r report) (finish func()) {
	if len(l) == 0 {
		return func() {}
	}
	var peakRSS, peakAnon float64
	stop := make(chan struct{})
	go func() {
		for {
			rss, anon := l.memory()
			peakRSS, peakAnon = max(peakRSS, rss), max(peakAnon, anon)
			select {
			case stop <- struct{}{}:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() {
		<-stop
		r.round("peak_rss_mib", peakRSS/mib)
		r.round("peak_anon_mib", peakAnon/mib)
	}
}

// machineBusy is the CPU time that all processes have used, or lost to a hypervisor.
func machineBusy() time.Duration {
	b, _ := os.ReadFile("/proc/stat")
	var user, nice, system, idle, iowait, irq, softirq, steal int64
	_, _ = fmt.Sscanf(string(b), "cpu %d %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal)
	return time.Duration(user+nice+system+irq+softirq+steal) * clockTick
}

// A meter times a stretch of a run.
type meter struct {
	pids                        pidList
	wall, broker, self, machine time.Duration
}

func startMeter(pids pidList) meter {
	return meter{pids, now(), pids.cpu(), pidList{os.Getpid()}.cpu(), machineBusy()}
}

// record reports the rate and cost of the n messages since the meter started, and returns the rate.
func (m meter) record(r report, prefix string, n uint64) float64 {
	end := startMeter(m.pids)
	wall, broker, self := end.wall-m.wall, end.broker-m.broker, end.self-m.self
	r.round(prefix+"msgs_per_s", float64(n)/wall.Seconds())
	r.round(prefix+"loadgen_cpu_us_per_msg", micros(self)/float64(n))
	r.round(prefix+"loadgen_cores", self.Seconds()/wall.Seconds())
	if len(m.pids) > 0 {
		r.round(prefix+"cpu_us_per_msg", micros(broker)/float64(n))
		r.round(prefix+"broker_cores", broker.Seconds()/wall.Seconds())
		r.round(prefix+"other_cores", max(0, end.machine-m.machine-broker-self).Seconds()/wall.Seconds())
	}
	return float64(n) / wall.Seconds()
}

// A growthMeter measures what the things that a broker keeps cost it.
type growthMeter struct {
	meter
	anon float64
}

func startGrowthMeter(pids pidList) growthMeter {
	_, anon := pids.memory()
	return growthMeter{startMeter(pids), anon}
}

// recordTime reports the time that each of n items took to add.
func (m growthMeter) recordTime(r report, n int) {
	r["items"] = n
	r.round("us_per_item", micros(now()-m.wall)/float64(n))
	if len(m.pids) > 0 {
		r.round("cpu_us_per_item", micros(m.pids.cpu()-m.broker)/float64(n))
	}
}

// recordMemory reports the anonymous memory that each of n items has added.
func (m growthMeter) recordMemory(r report, n int) {
	if _, anon := m.pids.memory(); anon > 0 {
		r.round("anon_bytes_per_item", (anon-m.anon)/float64(n))
	}
}
