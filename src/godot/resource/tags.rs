//! The numbers that say which type a stored value has.

pub const NIL: u32 = 1;
pub const BOOL: u32 = 2;
pub const INT32: u32 = 3;
pub const FLOAT32: u32 = 4;
pub const STRING: u32 = 5;
pub const NODE_PATH: u32 = 22;
pub const RID: u32 = 23;
pub const OBJECT: u32 = 24;
pub const DICTIONARY: u32 = 26;
pub const ARRAY: u32 = 30;
pub const BYTE_ARRAY: u32 = 31;
pub const INT32_ARRAY: u32 = 32;
pub const STRING_ARRAY: u32 = 34;
pub const INT64: u32 = 40;
pub const FLOAT64: u32 = 41;
pub const CALLABLE: u32 = 42;
pub const SIGNAL: u32 = 43;
pub const STRING_NAME: u32 = 44;
pub const INT64_ARRAY: u32 = 48;

/// The kinds of an `OBJECT`.
pub const NO_OBJECT: u32 = 0;
pub const INTERNAL_OBJECT: u32 = 2;
pub const EXTERNAL_OBJECT: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    I32,
    I64,
    F32,
    F64,
}

/// A type whose value is nothing but numbers.
pub struct Numeric {
    pub tag: u32,
    /// What Godot 4's text format calls the type.
    pub name: &'static str,
    pub number: Number,
    /// How many numbers make one value, or one element of an array.
    pub width: usize,
    /// An array has its count of elements before the numbers.
    pub is_array: bool,
}

const fn single(tag: u32, name: &'static str, number: Number, width: usize) -> Numeric {
    Numeric { tag, name, number, width, is_array: false }
}

const fn array(tag: u32, name: &'static str, number: Number, width: usize) -> Numeric {
    Numeric { tag, name, number, width, is_array: true }
}

const NUMERIC: &[Numeric] = &[
    single(10, "Vector2", Number::F32, 2),
    single(11, "Rect2", Number::F32, 4),
    single(12, "Vector3", Number::F32, 3),
    single(13, "Plane", Number::F32, 4),
    single(14, "Quaternion", Number::F32, 4),
    single(15, "AABB", Number::F32, 6),
    single(16, "Basis", Number::F32, 9),
    single(17, "Transform3D", Number::F32, 12),
    single(18, "Transform2D", Number::F32, 6),
    single(20, "Color", Number::F32, 4),
    single(45, "Vector2i", Number::I32, 2),
    single(46, "Rect2i", Number::I32, 4),
    single(47, "Vector3i", Number::I32, 3),
    single(50, "Vector4", Number::F32, 4),
    single(51, "Vector4i", Number::I32, 4),
    single(52, "Projection", Number::F32, 16),
    array(INT32_ARRAY, "PackedInt32Array", Number::I32, 1),
    array(33, "PackedFloat32Array", Number::F32, 1),
    array(35, "PackedVector3Array", Number::F32, 3),
    array(36, "PackedColorArray", Number::F32, 4),
    array(37, "PackedVector2Array", Number::F32, 2),
    array(INT64_ARRAY, "PackedInt64Array", Number::I64, 1),
    array(49, "PackedFloat64Array", Number::F64, 1),
    array(53, "PackedVector4Array", Number::F32, 4),
];

pub fn numeric(tag: u32) -> Option<&'static Numeric> {
    NUMERIC.iter().find(|numeric| numeric.tag == tag)
}

/// The start and the end of a plain resource, and of a compressed one.
pub const MAGIC: &[u8] = b"RSRC";
pub const COMPRESSED_MAGIC: &[u8] = b"RSCC";
/// The flags in the header of Godot 4.
pub const HAS_NAMED_IDS: u32 = 1;
pub const HAS_UIDS: u32 = 2;
pub const HAS_DOUBLES: u32 = 4;
pub const HAS_SCRIPT_CLASS: u32 = 8;
/// How many zeros end the header.
pub const OLD_RESERVED: usize = 56;
pub const RESERVED: usize = 44;
pub const LOCAL_PREFIX: &str = "local://";
