//go:build torture && linux

package disk

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// Odds are the chances that an unsynced change survives a cut. Each file and directory draws one of them for all its changes.
type Odds []float64

// The odds of a cut.
var (
	LoseAll  = Odds{0}
	LoseSome = Odds{0, 0.5, 0.5, 0.9, 1}
)

// Damage is what a cut took.
type Damage struct {
	// Dropped and Torn count pages. Names counts creations, removals and renames that were undone.
	Dropped, Torn, Names int
	// Story has a phrase for each file that is not as the program left it.
	Story []string
}

type cut struct {
	disk   *Disk
	random *rand.Rand
	odds   Odds
	Damage
}

// Cut rebuilds the folder as a power cut might leave it. The program must have ended.
func (d *Disk) Cut(random *rand.Rand, odds Odds) (Damage, error) {
	c := cut{disk: d, random: random, odds: odds}
	if err := c.rebuildDir(d.folder, d.root); err != nil {
		return c.Damage, err
	}
	return c.Damage, d.syncAll()
}

// luck returns a draw of whether a change survives, for one file or directory.
func (c *cut) luck() (survives func() bool) {
	chance := c.odds[c.random.IntN(len(c.odds))]
	return func() bool { return c.random.Float64() < chance }
}

func (c *cut) tell(path, format string, args ...any) {
	c.Story = append(c.Story, filepath.Base(path)+" "+fmt.Sprintf(format, args...))
}

func (c *cut) rebuildDir(dir string, n *node) error {
	current, err := c.disk.list(dir)
	if err != nil {
		return err
	}
	either := maps.Clone(current)
	maps.Copy(either, n.names)
	survives := c.luck()
	for _, name := range slices.Sorted(maps.Keys(either)) {
		path, was, is := filepath.Join(dir, name), n.names[name], current[name]
		switch {
		case was != is && !survives():
			c.Names++
			err = c.revert(path, was)
		case is == nil:
		case is.isDir:
			err = c.rebuildDir(path, is)
		default:
			err = c.rebuildFile(path, is)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// revert gives a name back to what had it at the directory's last sync, which may be nothing.
func (c *cut) revert(path string, was *node) error {
	if err := os.RemoveAll(path); err != nil || was == nil {
		c.tell(path, "is gone")
		return err
	}
	c.tell(path, "is back")
	if was.isDir {
		return errors.Join(os.Mkdir(path, 0o700), c.rebuildDir(path, was))
	}
	if err := c.rebuildFile(path, was); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(was.synced.store(file, &image{}), file.Close())
}

// rebuildFile leaves what survives both in the file and in its synced image.
func (c *cut) rebuildFile(path string, n *node) error {
	var current image
	if err := current.load(n.handle, wholeFile); err != nil || n.synchronous {
		n.synced = current
		return err
	}
	survives, before := c.luck(), c.Damage
	if n.synced.size != current.size {
		if survives() {
			n.synced.resize(current.size)
		} else {
			c.tell(path, "has %d bytes, not %d", n.synced.size, current.size)
		}
	}
	grain := []int{pageSize, sectorSize}[c.random.IntN(2)]
	for index := range min(len(n.synced.pages), len(current.pages)) {
		// Past the shorter of the two sizes, there is no newer byte to choose.
		length := min(pageSize, min(n.synced.size, current.size)-int64(index)*pageSize)
		old, written := n.synced.page(index), current.page(index)[:length]
		if !bytes.HasPrefix(old, written) {
			n.synced.pages[index] = c.mix(old, written, grain, survives)
		}
	}
	if c.Dropped > before.Dropped || c.Torn > before.Torn {
		c.tell(path, "has %d pages dropped and %d torn", c.Dropped-before.Dropped, c.Torn-before.Torn)
	}
	return n.synced.store(n.handle, &current)
}

// mix returns a page of which each grain is either old or written.
func (c *cut) mix(old, written []byte, grain int, survives func() bool) []byte {
	page := bytes.Clone(old)
	for at := 0; at < len(written); at += grain {
		if survives() {
			copy(page[at:], written[at:min(at+grain, len(written))])
		}
	}
	if bytes.Equal(page, old) {
		c.Dropped++
	} else if !bytes.HasPrefix(page, written) {
		c.Torn++
	}
	return page
}
