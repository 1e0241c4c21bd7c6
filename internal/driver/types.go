package driver

// Limits that the engine enforces before it calls a driver.
const (
	MaxName  = 1 << 10   // bytes in a name, not counting its leading slash
	MaxValue = 256 << 10 // bytes in a user's value
	MaxData  = 320 << 10 // bytes in an entry or record, which may wrap a value
	MaxID    = 1 << 10   // bytes in an entry's ID
	MaxStamp = 255       // bytes in a record's stamp
)

// A Space keeps apart the things that one name can stand for.
type Space string

// The spaces. Their values appear in stored keys.
const (
	Queue    Space = "queue"    // entries of every recipe
	Values   Space = "values"   // records of values and latches
	Sizes    Space = "sizes"    // records of resized semaphores
	Barriers Space = "barriers" // records of set barriers
)

// A Topic is one queue or record.
type Topic struct {
	Space Space
	// Name is valid UTF-8 of the form "/a/b", with no empty, "." or ".." segment.
	// Segments may hold any other character, control characters and NUL too.
	Name string
	// Entry is the ID of one entry of a queue, for the Watch of a [Pager], and otherwise "".
	Entry string
}

// A Range is a part of a queue. The zero Range is all of it.
type Range struct {
	// After leaves out the entries with that token or a lower one.
	After int64
	// Limit, unless 0, lets a listing end after so many entries. It may have more, but it
	// skips none, parts no entries that share a token, and has fewer only if none follows.
	Limit int
}

// An Entry is one place in a queue.
type Entry struct {
	// ID is unique in its queue. For another library's entry it is any text that
	// [ParseID] refuses.
	ID string
	// Kind is set only where the store's layout tells it.
	Kind Kind
	// Token is positive, and higher than that of any entry the queue had before,
	// even if it has been empty since. A Follower may leave it 0 in listings, and
	// in the result of an Enqueue.
	Token int64
	// Data is nil only where a Follower's listing omits it.
	Data []byte
	// Promoted is set on a Permit that a [Promoter] has promoted.
	Promoted bool
	// Ref is the driver's own handle on the entry.
	Ref string
}

// A Claim is a request for an entry.
type Claim struct {
	// ID comes from [Label.NewID]: ASCII letters, digits, '-' and '.'.
	ID   string
	Data []byte
	// WantList asks for a listing, as List gives for the ID's kind, in the same
	// round trip where the store allows.
	WantList bool
	// Range bounds that listing, on a [Pager].
	Range Range
}

// A Record is a stored value and the stamp of the write that made it.
type Record struct {
	// Stamp is "" if there is no record. It is made of ASCII letters, digits,
	// '-', '_' and '.', and never repeats. In the Barriers space a driver may
	// substitute stamps of its own.
	Stamp string
	// Data is stored as it is, apart from the stamp. It may be empty.
	Data []byte
}

// A Swap is a conditional write.
type Swap struct {
	// Old is the stamp that must be stored, or "" if no record may be.
	Old string
	// New replaces the record. The zero Record deletes it, leaving nothing.
	New Record
	// Guard, if set, is an entry of this session, in the Queue space of the same
	// name, that must be live.
	Guard *Entry
	// Transient says that no harm is done if the store forgets the record.
	Transient bool
}
