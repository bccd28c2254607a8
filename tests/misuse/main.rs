//! Misuse that must not compile. The expected errors stand beside each case.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
