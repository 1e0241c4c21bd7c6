package driver

import "context"

// A Catalog is a session that can find its records.
type Catalog interface {
	// RecordNames returns the names at or below prefix ("" for all) that have a record in
	// space, in any order. The engine reads each one, so a name that is repeated or has no
	// record costs only that read. The latest writes of other sessions may be missing.
	RecordNames(ctx context.Context, space Space, prefix string) ([]string, error)
}

// Lists reports whether text, as read from a key, is a name at or below prefix.
func Lists(text, prefix string) bool {
	clean, err := CleanName(text)
	return err == nil && clean == text && Below(text, prefix)
}
