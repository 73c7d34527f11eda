package rules

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// memory is the engine's bounded cache of entries. Its get is safe at any time; the
// other methods need the engine's lock.
//
// Tenants with rules and tenants without wait in separate queues, so that made-up
// names evict only each other. The oldest goes first, but one that was used since it
// joined the queue goes round again.
type memory struct {
	slots                   sync.Map // of *slot, by tenant
	withRules, withoutRules list.List
	limit                   int // of each queue
}

type slot struct {
	entry  *entry
	used   atomic.Bool
	tenant string
	queue  *list.List
	place  *list.Element
}

func (m *memory) get(tenant string) *entry {
	found, ok := m.slots.Load(tenant)
	if !ok {
		return nil
	}
	s := found.(*slot)
	if !s.used.Load() { // A write on every check would bounce the line between cores.
		s.used.Store(true)
	}
	return s.entry
}

func (m *memory) put(tenant string, e *entry) {
	s := &slot{entry: e, tenant: tenant, queue: &m.withRules}
	if e.policy == nil || e.policy.empty() {
		s.queue = &m.withoutRules
	}
	if old, ok := m.slots.Swap(tenant, s); ok {
		old.(*slot).leave()
	}
	for secondChances := s.queue.Len(); s.queue.Len() >= m.limit; secondChances-- {
		oldest := s.queue.Front().Value.(*slot)
		wasUsed := oldest.used.Swap(false)
		if wasUsed && secondChances > 0 {
			s.queue.MoveToBack(oldest.place)
		} else {
			m.remove(oldest.tenant)
		}
	}
	s.place = s.queue.PushBack(s)
}

func (s *slot) leave() { s.queue.Remove(s.place) }

func (m *memory) remove(tenant string) {
	if old, ok := m.slots.LoadAndDelete(tenant); ok {
		old.(*slot).leave()
	}
}

func (m *memory) clear() {
	m.slots.Clear()
	m.withRules.Init()
	m.withoutRules.Init()
}
