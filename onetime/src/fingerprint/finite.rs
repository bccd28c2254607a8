//! Finds NaN and the infinities in a serde value. serde_json writes them as `null`, which
//! would give different requests one fingerprint.

use std::fmt;

use serde::{Serialize, ser};

pub(super) struct Check;

#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    NotFinite,
    /// The value refused to serialise, which serde_json will report in full.
    Other,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Fault {}

impl ser::Error for Fault {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other
    }
}

type Name = &'static str;

macro_rules! accept {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<(), Fault> { Ok(()) })*
    };
}

macro_rules! unwrap {
    ($($method:ident($($argument:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $argument,)* value: &T) -> Result<(), Fault> {
            value.serialize(Check)
        }
    )*};
}

macro_rules! open {
    ($($compound:ident $method:ident($($argument:ty),*))*) => {$(
        type $compound = Self;
        fn $method(self, $(_: $argument),*) -> Result<Self, Fault> { Ok(Check) }
    )*};
}

macro_rules! descend {
    ($($compound:ident { $($method:ident($($argument:ty),*))* })*) => {$(
        impl ser::$compound for Check {
            type Ok = ();
            type Error = Fault;
            $(fn $method<T: Serialize + ?Sized>(
                &mut self, $(_: $argument,)* value: &T,
            ) -> Result<(), Fault> {
                value.serialize(Check)
            })*
            fn end(self) -> Result<(), Fault> { Ok(()) }
        }
    )*};
}

impl ser::Serializer for Check {
    type Ok = ();
    type Error = Fault;

    fn serialize_f32(self, value: f32) -> Result<(), Fault> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<(), Fault> {
        if value.is_finite() { Ok(()) } else { Err(Fault::NotFinite) }
    }

    accept! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_none() serialize_unit()
        serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    unwrap! {
        serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }

    open! {
        SerializeSeq serialize_seq(Option<usize>)
        SerializeTuple serialize_tuple(usize)
        SerializeTupleStruct serialize_tuple_struct(Name, usize)
        SerializeTupleVariant serialize_tuple_variant(Name, u32, Name, usize)
        SerializeMap serialize_map(Option<usize>)
        SerializeStruct serialize_struct(Name, usize)
        SerializeStructVariant serialize_struct_variant(Name, u32, Name, usize)
    }
}

descend! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
