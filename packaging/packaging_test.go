// Package packaging_test holds the files that are shipped against the code that reads them.
package packaging_test

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(file string, variables map[string]string) (config.Config, error) {
	return config.Load(config.Flags{Config: file}, func(name string) string { return variables[name] })
}

func TestPackagedConfigurationChangesOnlyTheDataFolder(t *testing.T) {
	got, err := load("trestle.toml", nil)
	must(t, err)
	want, err := load("", map[string]string{"TRESTLE_DATA": "/var/lib/trestle"})
	must(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestPackagedConfigurationIsValidWithEverySettingOn(t *testing.T) {
	text, err := os.ReadFile("trestle.toml")
	must(t, err)
	hash, err := auth.Hash("example")
	must(t, err)
	switchedOn := regexp.MustCompile(`(?m)^ *#(\S)`).ReplaceAll(text, []byte("$1"))
	cfg, err := config.ParseExpanding("trestle.toml", switchedOn, func(string) string { return hash })
	must(t, err)
	if len(cfg.Users) == 0 || len(cfg.Bridges) == 0 {
		t.Errorf("the examples were not switched on: %+v", cfg)
	}
}

func TestContainerIsOpenOnlyOnRequest(t *testing.T) {
	if _, err := load("container.toml", nil); err == nil || !strings.Contains(err.Error(), "allow_anonymous") {
		t.Errorf("got error %v, want one that names allow_anonymous", err)
	}
	_, err := load("container.toml", map[string]string{"TRESTLE_ALLOW_ANONYMOUS": "true"})
	must(t, err)
}

func TestKubernetesConfigurationsAreValid(t *testing.T) {
	_, err := load("kubernetes/single/trestle.toml", nil)
	must(t, err)
	_, err = load("kubernetes/pair/trestle.toml", map[string]string{"TRESTLE_STORE": "postgres://trestle@db/trestle"})
	must(t, err)
}
