use crate::{
    Provider,
    scheme::{
        Encoding::Hex,
        Field::{Header, Json},
        HmacScheme,
    },
};

impl Provider {
    /// Razorpay. Its id is not signed.
    pub fn razorpay() -> Self {
        let scheme = HmacScheme::new("x-razorpay-signature", Hex).id(Header("x-razorpay-event-id"));
        Self::custom("razorpay", scheme).expecting_id().event_type(Json("event"))
    }
}
