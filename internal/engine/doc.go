// Package engine is the machinery behind every recipe, written once for all stores.
//
// A [Client] keeps one session alive and replaces it when it is lost. To take a
// [Lock], a caller puts a ticket in the store's queue of that name. The session
// keeps one view of each queue that it has tickets in, and grants a ticket when
// the rule of its kind admits it behind the entries ahead. Those only ever
// leave, so an old view errs on the side of waiting, and news of a removal is
// enough to grant on. A granted ticket backs one or more [Hold] values.
//
// One mutex, Client.mu, guards sessions, queues, tickets and watches. It is
// never held across a call to a driver, a logger or a span. Methods that need
// it held say so, or belong to a type that does. Hold.mu is taken after it.
package engine
