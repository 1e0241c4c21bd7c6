package driver

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// CleanName returns name in the form "/a/b", or ErrInvalid.
func CleanName(name string) (string, error) {
	clean, err := CleanRoot(name)
	if err == nil && clean == "" {
		err = fmt.Errorf("%w: the name is empty", ErrInvalid)
	}
	return clean, err
}

// CleanRoot is CleanName for a path that may be empty, which gives "".
func CleanRoot(path string) (string, error) {
	segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	joined := strings.Join(segments, "/")
	switch {
	case joined == "":
		return "", nil
	case len(joined) > MaxName:
		return "", fmt.Errorf("%w: the name %.40q... has %d bytes, over the limit of %d", ErrInvalid, path, len(joined), MaxName)
	case !utf8.ValidString(joined):
		return "", fmt.Errorf("%w: the name %q is not UTF-8", ErrInvalid, path)
	case slices.Contains(segments, ".") || slices.Contains(segments, ".."):
		return "", fmt.Errorf(`%w: the name %q has a "." or ".." segment`, ErrInvalid, path)
	}
	return "/" + joined, nil
}

// Below reports whether name is prefix or lies below it. Every name is below "".
func Below(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && (rest == "" || rest[0] == '/')
}
