//go:build !race

package simulation

const (
	usualSeeds  = 300
	usualLeaves = 1000
)
