//! The suites pass a connector that keeps its contract, and catch each fault planted in it.

mod proxy;
mod sink;
mod source;

/// Makes a test of each planted fault: the check must fail, in these words.
macro_rules! catches {
    ($suite:ident, $fixture:expr; $($name:ident: $fault:ident, $check:ident, $words:literal;)*) => {$(
        #[test]
        #[should_panic(expected = $words)]
        fn $name() {
            sluiceway_conformance::$suite::$check(&$fixture(Fault::$fault));
        }
    )*};
}
use catches;
