// SPDX-License-Identifier: GPL-2.0
/*
 * The records of open pages, and the faults that make them.
 *
 * An instruction needs its own page and its operands' at once, which may be more
 * than the pool admits. So a thread that faults again on a page, with the same
 * registers, "holds" the page open until it faults anywhere else. The pool does
 * not see that as a second miss. A system call counts as one instruction.
 */
#include <linux/jhash.h>
#include <linux/ptrace.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>

#include "pagetrap.h"

/* Only gathers and scatters need more, and they keep what progress they make. */
#define INSN_PAGES	8

struct trapped_insn {
	u32 regs;
	unsigned int faults;
	unsigned long pages[INSN_PAGES];
};

struct span {
	unsigned long start, end;
};

static struct pagetrap_page *to_page(const struct rb_node *node)
{
	return rb_entry_safe(node, struct pagetrap_page, node);
}

static int compare_span(const void *key, const struct rb_node *node)
{
	const struct span *span = key;
	unsigned long addr = to_page(node)->addr;

	return addr >= span->end ? -1 : addr < span->start;
}

static bool is_before(struct rb_node *a, const struct rb_node *b)
{
	return to_page(a)->addr < to_page(b)->addr;
}

static struct pagetrap_page *first_in(struct pagetrap_space *space, unsigned long start,
				      unsigned long end)
{
	struct span span = { start, end };

	return to_page(rb_find_first(&span, &space->pages, compare_span));
}

static bool drop(struct pagetrap_page *page)
{
	bool dirty = pagetrap_close(page);

	rb_erase(&page->node, &page->space->pages);
	kfree(page);
	return dirty;
}

/* Ends an admission. Returns whether that closed a dirty page. */
bool pagetrap_evict(struct pagetrap_page *page)
{
	page->admitted = false;
	return !page->holder && drop(page);
}

void pagetrap_evict_range(struct pagetrap_space *space, unsigned long start,
			  unsigned long end)
{
	struct pagetrap_page *page, *next;

	for (page = first_in(space, start, end); page && page->addr < end; page = next) {
		next = to_page(rb_next(&page->node));
		pagetrap_evict(page);
	}
}

void __pagetrap_unmap(struct mm_struct *mm, unsigned long start, unsigned long end)
{
	struct pagetrap_space *space = mm->pagetrap;
	struct pagetrap_pool *pool;
	struct pagetrap_page *page;
	unsigned long addr = start;

	while ((pool = pagetrap_lock_pool(space))) {
		while ((page = first_in(space, addr, end)) && !need_resched()) {
			addr = page->addr;
			if (page->admitted && pool->ops->forget)
				pool->ops->forget(pool, page);
			drop(page);
		}
		if (!page && pool->ops->unmapped)
			pool->ops->unmapped(pool, space, start, end);
		spin_unlock(&pool->lock);
		if (!page)
			break;
		cond_resched();
	}
}

static u32 hash_user_regs(void)
{
	struct pt_regs *regs = task_pt_regs(current);

	/* The general registers come first. */
	return jhash2((u32 *)regs, offsetof(struct pt_regs, orig_ax) / sizeof(u32),
		      regs->ip ^ regs->sp);
}

static struct trapped_insn *current_insn(struct pagetrap_space *space)
{
	struct trapped_insn *insn = xa_load(&space->threads, current->pid);

	if (insn)
		return insn;
	insn = kzalloc(sizeof(*insn), GFP_KERNEL);
	if (insn && xa_insert(&space->threads, current->pid, insn, GFP_KERNEL)) {
		kfree(insn);
		return NULL;
	}
	return insn;
}

static void let_go(struct pagetrap_space *space, unsigned long addr)
{
	struct pagetrap_page *page = first_in(space, addr, addr + 1);

	if (!page || page->holder != current->pid)
		return;
	page->holder = 0;
	if (!page->admitted)
		drop(page);
}

static void retire(struct pagetrap_space *space, struct trapped_insn *insn)
{
	for (int i = 0; i < min(insn->faults, INSN_PAGES); i++)
		let_go(space, insn->pages[i]);
	insn->faults = 0;
}

/* Notes the fault, and returns whether this instruction has had it before. */
static bool is_refault(struct pagetrap_space *space, struct trapped_insn *insn, unsigned long addr)
{
	u32 regs = hash_user_regs();
	unsigned long *oldest;

	if (regs != insn->regs)
		retire(space, insn);
	insn->regs = regs;

	for (int i = 0; i < min(insn->faults, INSN_PAGES); i++)
		if (insn->pages[i] == addr)
			return true;

	oldest = &insn->pages[insn->faults % INSN_PAGES];
	if (insn->faults++ >= INSN_PAGES)
		let_go(space, *oldest);
	*oldest = addr;
	return false;
}

void __pagetrap_thread_exit(struct mm_struct *mm)
{
	struct pagetrap_space *space = mm->pagetrap;
	struct trapped_insn *insn = xa_erase(&space->threads, current->pid);
	struct pagetrap_pool *pool = insn ? pagetrap_lock_pool(space) : NULL;

	if (pool) {
		retire(space, insn);
		spin_unlock(&pool->lock);
	}
	kfree(insn);
}

/* Returns whether @new, a blank record of the faulting page, was used. */
static bool judge(struct pagetrap_pool *pool, struct trapped_insn *insn, struct pagetrap_page *new,
		  struct pagetrap_fault *fault)
{
	struct pagetrap_space *space = new->space;
	unsigned long addr = new->addr;
	bool refault = is_refault(space, insn, addr);
	struct pagetrap_page *page = first_in(space, addr, addr + 1) ?: new;
	enum pagetrap_verdict verdict = PAGETRAP_IGNORE;

	if (refault && !page->admitted)
		page->holder = current->pid;

	if (!refault && !page->admitted) {
		verdict = pool->ops->miss(pool, page, fault);
		page->admitted = verdict == PAGETRAP_ADMIT;
	} else if (pool->ops->repeat) {
		pool->ops->repeat(pool);
	}

	if (verdict == PAGETRAP_PRIME)
		pagetrap_prime(fault->vma, addr, fault->flags & FAULT_FLAG_WRITE);
	else
		pagetrap_open(fault->vma, addr);

	if (page != new || !(page->admitted || page->holder))
		return false;
	rb_add(&page->node, &space->pages, is_before);
	return true;
}

/* The usual handler has mapped the page, and the VMA is still locked. */
void pagetrap_fault_end(struct vm_area_struct *vma, unsigned long address,
			unsigned int flags, u64 began)
{
	struct pagetrap_fault fault = { .vma = vma, .flags = flags, .began = began };
	struct pagetrap_space *space = vma->vm_mm->pagetrap;
	struct pagetrap_pool *pool = rcu_dereference_protected(space->pool, true);
	struct pagetrap_page *new;
	struct trapped_insn *insn;
	bool used;

	/* Another process reaches the page through GUP, closed or not. */
	if (!pool || !pagetrap_covers(vma) || vma->vm_mm != current->mm ||
	    (flags & FAULT_FLAG_REMOTE))
		return;

	insn = current_insn(space);
	new = insn ? kzalloc(sizeof(*new), GFP_KERNEL) : NULL;
	if (!new)
		return;
	new->space = space;
	new->addr = address & PAGE_MASK;

	pagetrap_split(vma, new->addr);
	fault.in_page_cache = pagetrap_in_page_cache(vma, new->addr);

	spin_lock(&pool->lock);
	used = judge(pool, insn, new, &fault);
	spin_unlock(&pool->lock);

	if (!used)
		kfree(new);
	if (fault.deadline)
		pool->ops->wait(pool, &fault);
}
