package peer

import (
	"context"
	"strconv"

	"github.com/interlock/interlock/barrier"
	"github.com/interlock/interlock/coord"
	"github.com/interlock/interlock/countdown"
	"github.com/interlock/interlock/mutex"
)

// A Text is a string for a name.
type Text struct{ Name, Text string }

// AppendToValue adds to a string, which is stored raw.
func (p *Peer) AppendToValue(t Text, _ *None) error {
	_, err := coord.NewValue[string](p.client, t.Name).Update(p.ctx, func(old string) (string, error) { return old + t.Text, nil })
	return err
}

func (p *Peer) LoadValue(name string, text *string) (err error) {
	*text, err = coord.NewValue[string](p.client, name).Load(p.ctx)
	return err
}

// A ledger is stored as JSON.
type ledger struct{ Lines []string }

func (p *Peer) AppendToGuarded(t Text, _ *None) error {
	return mutex.NewGuarded[ledger](p.client, t.Name).Update(p.ctx, func(_ context.Context, l *ledger) error {
		l.Lines = append(l.Lines, t.Text)
		return nil
	})
}

func (p *Peer) LoadGuarded(name string, lines *[]string) error {
	l, err := mutex.NewGuarded[ledger](p.client, name).Load(p.ctx)
	*lines = l.Lines
	return err
}

// LatchCount is what every latch starts at.
const LatchCount = 3

// CountDownOnce counts the event whose id is t.Text.
func (p *Peer) CountDownOnce(t Text, _ *None) error {
	return countdown.New(p.client, t.Name, LatchCount).CountDownOnce(p.ctx, t.Text)
}

func (p *Peer) Count(name string, left *int) (err error) {
	*left, err = countdown.New(p.client, name, LatchCount).Count(p.ctx)
	return err
}

// CountMany counts the ids below n on a latch of 100, and returns what is left.
func (p *Peer) CountMany(t Many, left *int) (err error) {
	l := countdown.New(p.client, t.Name, 100)
	for id := 0; id < t.N && err == nil; id++ {
		err = l.CountDownOnce(p.ctx, strconv.Itoa(id))
	}
	if err == nil {
		*left, err = l.Count(p.ctx)
	}
	return err
}

// Many is a number for a name.
type Many struct {
	Name string
	N    int
}

func (p *Peer) AwaitLatch(name string, _ *None) error {
	return countdown.New(p.client, name, LatchCount).Wait(p.ctx)
}

func (p *Peer) SetBarrier(name string, _ *None) error { return barrier.New(p.client, name).Set(p.ctx) }

func (p *Peer) RemoveBarrier(name string, _ *None) error {
	return barrier.New(p.client, name).Remove(p.ctx)
}

func (p *Peer) AwaitBarrier(name string, _ *None) error {
	return barrier.New(p.client, name).Wait(p.ctx)
}
