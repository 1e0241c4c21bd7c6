package chaos

// checkResults checks that each result is from a run that had not lost its hold, that a
// Flight's is from a call that overlaps it, and that a once has only one.
func checkResults(ops history) *violation {
	calls, runs := map[int64]*op{}, map[int64]*op{} // by the ID of the call
	for _, o := range ops {
		if o.Kind == kindRun {
			runs[o.Read] = o
		} else {
			calls[o.ID] = o
		}
	}
	var first *op
	for _, o := range ops {
		if o.Kind == kindRun || o.Outcome != succeeded {
			continue
		}
		switch run, runner := runs[o.Read], calls[o.Read]; {
		case run == nil || runner == nil:
			return violated(ruleResults, "a result is from no run", o)
		case run.Lost:
			return violated(ruleResults, "a result is from a run that had lost its hold", run, o)
		case o.Kind == kindFlight && runner.Return != 0 && runner.Return < o.Call:
			return violated(ruleResults, "a result is from a flight that was over", runner, o)
		case first == nil:
			first = o
		case o.Kind == kindOnce && o.Read != first.Read:
			return violated(ruleResults, "there are two results", first, o)
		}
	}
	return nil
}

// checkSlots checks that one call at most finishes a slot, and that no run of it holds after that.
func checkSlots(ops history) *violation {
	finished := map[int64]*op{}
	for _, o := range ops {
		if o.Kind == kindSlot && o.Outcome == succeeded && o.Read != 0 {
			if first := finished[o.Wrote]; first != nil {
				return violated(ruleSlots, "two calls finished one slot", first, o)
			}
			finished[o.Wrote] = o
		}
	}
	for _, o := range ops {
		if first := finished[o.Wrote]; o.Kind == kindRun && first != nil && o.heldUntil() > first.Return {
			return violated(ruleSlots, "a finished slot ran", first, o)
		}
	}
	return nil
}
