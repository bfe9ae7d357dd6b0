//! Every operation. The router, OpenAPI and the command line are all made from this table.

use crate::{dedup, dispatch, execution, quota, ratelimit, service::Route, workflow};

pub static ROUTES: &[Route] = &[
    Route::of::<dedup::Claim>(),
    Route::of::<dedup::View>(),
    Route::of::<dedup::Delete>(),
    Route::of::<dedup::SetMetadata>(),
    Route::of::<dedup::Wait>(),
    Route::of::<dedup::List>(),
    Route::of::<ratelimit::Acquire>(),
    Route::of::<ratelimit::View>(),
    Route::of::<ratelimit::Delete>(),
    Route::of::<ratelimit::List>(),
    Route::of::<quota::View>(),
    Route::of::<quota::Set>(),
    Route::of::<quota::ListDefinitions>(),
    Route::of::<quota::DeleteDefinition>(),
    Route::of::<execution::Start>(),
    Route::of::<execution::Finish>(),
    Route::of::<execution::Retry>(),
    Route::of::<execution::Cancel>(),
    Route::of::<execution::View>(),
    Route::of::<execution::List>(),
    Route::of::<execution::ListThrottles>(),
    Route::of::<dispatch::Dispatch>(),
    Route::of::<dispatch::ListActions>(),
    Route::of::<execution::ListAudit>(),
    Route::of::<workflow::Validate>(),
];
