package index

// choice keeps the fullest of the indexes that it is shown, and the first error.
type choice struct {
	object *Object
	damage error
}

// consider takes an index that nothing else holds, and releases the one that loses. Of equals, the earlier wins.
func (c *choice) consider(object *Object, err error) {
	if c.damage == nil {
		c.damage = err
	}
	if object != nil && (c.object == nil || isFuller(object, c.object)) {
		c.object, object = object, c.object
	}
	if object != nil {
		object.file.memory.discard()
	}
}

func isFuller(a, b *Object) bool {
	others := fullness(b)
	for i, own := range fullness(a) {
		if own != others[i] {
			return own > others[i]
		}
	}
	return false
}

// fullness lists what ranks indexes of one build, weightiest first.
//
// The specification also ranks down an index that is older than the reader's own builder. This reader has none.
func fullness(o *Object) [11]int {
	count := func(is bool) int {
		if is {
			return 1
		}
		return 0
	}
	has := func(either Flags) int { return count(o.flags&either != 0) }
	return [...]int{
		has(Lines), has(Lines | AllSymbols), 1 - has(Incomplete), has(AllSymbols),
		has(Kernel) * len(o.file.objects), 1 - has(Slim), len(o.file.objects),
		has(UnwindRows), has(Types), has(Columns), count(len(o.segments) != 0),
	}
}
