//! Keeps a panic of `xsd-schema`, which is young, from ending more than the step that met it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// The error says what went wrong. Whatever `work` may have changed must then be thrown away.
pub(crate) fn contained<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    // The error tells of it, so nothing else need.
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_INSIDE.get() {
                usual(info);
            }
        }));
    });
    let was_inside = IS_INSIDE.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_INSIDE.set(was_inside);
    outcome.map_err(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let cause = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it gives no cause");
        format!("Soapstone's schema library cannot handle this: {cause}")
    })
}
