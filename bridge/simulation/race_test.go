//go:build race

package simulation

// The race detector makes a seed several times as costly.
const (
	usualSeeds  = 25
	usualLeaves = 200
)
