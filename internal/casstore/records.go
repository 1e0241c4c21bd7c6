package casstore

import (
	"context"
	"fmt"

	"github.com/interlock/interlock/internal/driver"
)

func (s *Session) Get(ctx context.Context, t driver.Topic) (driver.Record, error) {
	d, err := s.load(ctx, s.key(t))
	if err != nil {
		return driver.Record{}, err
	}
	return d.record(t.Space)
}

func (s *Session) Swap(ctx context.Context, t driver.Topic, swap driver.Swap) error {
	stampField, dataField := stampPrefix+string(t.Space), dataPrefix+string(t.Space)
	record := Fields{}
	if swap.New.Stamp != "" {
		record = Fields{stampField: swap.New.Stamp, dataField: encodeData(swap.New.Data)}
	}
	_, err := s.write(ctx, s.key(t), stampField, len(record[dataField]), func(d *draft) error {
		var guard storedEntry
		if swap.Guard != nil {
			var err error
			if guard, err = d.find(swap.Guard.ID); err != nil || s.isDisowned(guard.ID) {
				return driver.ErrGone
			}
		}
		if d.base.Fields[stampField] != swap.Old {
			return driver.ErrConflict
		}
		size := d.recordBytes + sizeOf(record, stampField, dataField) - sizeOf(d.base.Fields, stampField, dataField)
		if size > s.limits.Records && size > d.recordBytes {
			return fmt.Errorf("%w: the records of the name would take %d bytes, over the limit of %d on %s", driver.ErrInvalid, size, s.limits.Records, s.limits.Store)
		}

		if d.recordBytes = size; swap.Guard != nil {
			d.If[guard.placeField()] = d.base.Fields[guard.placeField()]
		}
		if swap.Old != "" {
			d.If[stampField] = swap.Old
		} else { // only the version can say that a field is missing
			d.Version, d.hearsay = d.base.Version, d.hearsay || len(record) == 0
		}
		for _, field := range []string{stampField, dataField} {
			if value, ok := record[field]; ok {
				d.Set[field], d.Set[nameField] = value, t.Name
			} else if _, stored := d.base.Fields[field]; stored {
				d.Remove = append(d.Remove, field)
			}
		}
		return nil
	})
	return err
}

func sizeOf(fields Fields, names ...string) (n int) {
	for _, name := range names {
		if value, ok := fields[name]; ok {
			n += len(name) + len(value)
		}
	}
	return n
}
