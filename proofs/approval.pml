/* A model of the approval service (src/scholiast/instructions/approval.py) and of its invariants.
 *
 * It has one instruction and one proposal at a time. The processes are a model that proposes and would approve if it
 * could, two owner processes, the auto-approval policy and an editor on disk. A crash can occur at any step.
 * -DWITHOUT=GUARD removes a guard. tests/instructions/test_approval_proof.py shows that each guard is necessary.
 */

#define MAX_REVISION 3 /* revisions are the numbers up to this */

#ifndef WITHOUT
#define WITHOUT none
#endif
#define HAS(guard) (WITHOUT != guard)
#define HOLDS(guard, condition) (!HAS(guard) || (condition))

mtype = { none, unverified, pending, approved, rejected };
mtype = { LOCK, STATE, EXACT_BYTES, EXACT_BASE, POLICY_ENABLED, PERMISSION_CHANGE, TRANSACTION };
mtype = { CHECK, TAINT, ONE_WRITER, LOAD_BY_HASH };

byte active_revision, working_copy, revision_count;
byte logged_revision; /* the revision in the last entry of the audit log */
bool is_locked, is_policy_enabled;

/* The proposal. */
mtype state = none;
byte id, base, revision;
bool has_passed, is_tainted, is_permission_change;

/* The transaction of a decision. `expected_id`, `expected_revision` and `expected_base` are what the approver saw. */
inline approve_proposal(expected_id, expected_revision, expected_base, by_policy) {
  atomic { HOLDS(LOCK, !is_locked) -> is_locked = true };
  if
  :: (HOLDS(STATE, state == pending) && HOLDS(EXACT_BYTES, id == expected_id) &&
      HOLDS(EXACT_BASE, base == active_revision) && HOLDS(POLICY_ENABLED, !by_policy || is_policy_enabled) &&
      HOLDS(PERMISSION_CHANGE, !by_policy || !is_permission_change)) ->
     if
     :: skip /* the process crashes before the commit */
     :: d_step {
          /* The diff that was shown is the change that is made. */
          assert(revision == expected_revision && active_revision == expected_base);
          /* Only a verified, untainted and undecided proposal is approved. */
          assert(state == pending && has_passed && !is_tainted);
          assert(!by_policy || (is_policy_enabled && !is_permission_change));
          active_revision = revision;
          state = approved;
          if :: HAS(TRANSACTION) -> logged_revision = revision :: else fi
        };
        if :: !HAS(TRANSACTION) -> logged_revision = revision :: true fi;
        if :: working_copy = active_revision :: skip /* it crashes before it updates the working copy */ fi
     fi
  :: else
  fi;
  is_locked = false
}

active proctype model() {
end:
  do
  :: atomic {
       !is_locked && revision_count < MAX_REVISION ->
       revision_count++; id = revision_count; revision = revision_count; base = active_revision; state = unverified;
       if :: has_passed = true :: has_passed = false fi;
       if :: is_tainted = true :: is_tainted = false fi;
       if :: is_permission_change = true :: is_permission_change = false fi
     }
  :: atomic {
       !is_locked && state == unverified && HOLDS(CHECK, has_passed) && HOLDS(TAINT, !is_tainted) -> state = pending
     }
  :: !HAS(ONE_WRITER) -> active_revision = revision
  od
}

active [2] proctype owner() {
  byte shown_id, shown_revision, shown_base;
end:
  do
  :: atomic { state != none -> shown_id = id; shown_revision = revision; shown_base = base };
     approve_proposal(shown_id, shown_revision, shown_base, false);
     d_step { shown_id = 0; shown_revision = 0; shown_base = 0 }
  :: atomic { !is_locked && state == pending -> state = rejected }
  :: atomic {
       !is_locked && revision_count < MAX_REVISION ->
       revision_count++; active_revision = revision_count; logged_revision = active_revision
     }
  :: atomic { !is_locked -> is_policy_enabled = !is_policy_enabled }
  od
}

active proctype auto_approval_policy() {
  byte shown_id, shown_revision, shown_base;
end:
  do
  :: atomic { state != none -> shown_id = id; shown_revision = revision; shown_base = base };
     approve_proposal(shown_id, shown_revision, shown_base, true);
     d_step { shown_id = 0; shown_revision = 0; shown_base = 0 }
  od
}

active proctype editor() {
  working_copy = MAX_REVISION + 1
}

/* A prompt always contains the revision that the audit log records as active. */
active proctype conversation() {
end:
  atomic { !is_locked -> assert((HAS(LOAD_BY_HASH) -> active_revision : working_copy) == logged_revision) }
}
