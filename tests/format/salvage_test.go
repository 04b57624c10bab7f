//go:build !race

package format_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/salvage"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
	"github.com/trestle-mq/trestle/storage/memory"
)

func TestASalvageOfAWholeFolderKeepsEveryKindOfRecord(t *testing.T) {
	t.Parallel()
	for _, path := range kept(t, folders.name) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			dir := unpack(t, read(t, path))
			gateways := gatewaysIn(t, dir)
			for _, gateway := range gateways {
				folder, old := filepath.Join(dir, gateway), filepath.Join(dir, gateway+".old")
				must(t, os.Rename(folder, old))
				report, err := gatewaytest.Command(t, "salvage", old, folder).CombinedOutput()
				if err != nil || !strings.HasPrefix(string(report), "Nothing is lost") {
					t.Fatalf("%s: %v: %s", gateway, err, report)
				}
			}
			check(t, foldersIn(dir), gateways, bridgedOnce)
		})
	}
}

func TestASalvagedStoreOpensWhicheverRecordIsLost(t *testing.T) {
	t.Parallel()
	dir := unpack(t, newestFolders(t))
	for _, gateway := range []string{"near", single, jms, identity} {
		t.Run(gateway, func(t *testing.T) { salvageWithoutEachRecord(t, filepath.Join(dir, gateway)) })
	}
}

func salvageWithoutEachRecord(t *testing.T, folder string) {
	var records []storage.Record
	_, err := badger.Salvage(folder, func(r storage.Record) error {
		records = append(records, r)
		return nil
	})
	must(t, err)
	salvageWithout := func(lost storage.Key) (salvage.Report, storage.Store) {
		store := memory.New()
		report, err := salvage.Salvage(func(visit func(storage.Record) error) ([]storage.Loss, error) {
			for _, r := range records {
				if r.Key != lost {
					must(t, visit(r))
				}
			}
			return []storage.Loss{{First: lost, Last: lost}}, nil
		}, store)
		must(t, err)
		return report, store
	}
	cfg, err := config.Parse("trestle.toml", []byte("name = 'near'\nlisten = 'bridge://127.0.0.1:0'"))
	must(t, err)
	whole, _ := salvageWithout(storage.Key{})
	for _, lost := range records {
		report, store := salvageWithout(lost.Key)
		missing := int64(0)
		for _, q := range report.Queues {
			missing += max(q.Held-q.Saved, 0)
		}
		equal(t, fmt.Sprint("the messages reported missing without ", lost.Key), missing, max(whole.Messages-report.Messages, 0))
		g, err := gateway.StartOn(store, cfg, zerolog.Nop())
		must(t, err)
		must(t, g.Stop())
	}
}
