//! Reads what tells whether a missing Job has run.

use super::planning::Planning;
use crate::cluster::Reader;
use crate::plan::Draft;
use crate::plan::removals::Loaded;

impl<R: Reader> Planning<'_, R> {
    /// `past` are the tag's own releases to compare.
    pub(super) async fn leave_swept_jobs(&self, draft: &mut Draft, past: &[Loaded<'_>]) {
        let (histories, mut former) = (draft.former_histories(self.history), Vec::new());
        for history in &histories {
            let planning = Planning { history: Some(history), ..*self };
            former.push((history, planning.load(draft.releases_to_compare(Some(history))).await));
        }
        draft.leave_swept_jobs(self.history, past, &former, self.cluster.now());
    }
}
