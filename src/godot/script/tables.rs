//! The tokens of each version of the compiled format, in the order of their numbers.
//!
//! A word in angle brackets stands for a token that has an argument, or that never occurs in a valid script.

/// Version 101, of Godot 4.5 and later. Version 100 has no `...`.
pub const TOKENS: &str = "<none> <name> <name> <constant> < <= > >= == != and or not && || ! & | ~ ^ << >> + - * ** / % \
    = += -= *= **= /= %= <<= >>= &= |= ^= if elif else for while break continue pass return match when as assert await \
    breakpoint class class_name const enum extends func in is namespace preload self signal static super trait var void \
    yield [ ] { } ( ) , ; . .. ... : $ -> _ <none> <none> <none> PI TAU INF NAN <none> <none> <none> <none> <end>";

/// Version 13, as Godot 3.2 to 3.6 have it.
pub const OLD_TOKENS: &str = "<none> <name> <constant> self <type> <function> in == != < <= > >= and or not + - * / % << >> \
    = += -= *= /= %= <<= >>= &= |= ^= & | ^ ~ if elif else for while break continue pass return match func class \
    class_name extends is onready tool static export setget const var as void enum preload assert yield signal \
    breakpoint remote sync master slave puppet remotesync mastersync puppetsync [ ] { } ( ) , ; . ? : $ -> <newline> \
    PI TAU _ INF NAN <none> <end>";

pub const OLD_TYPES: &str = "null bool int float String Vector2 Rect2 Vector3 Transform2D Plane Quat AABB Basis Transform \
    Color NodePath RID Object Dictionary Array PoolByteArray PoolIntArray PoolRealArray PoolStringArray \
    PoolVector2Array PoolVector3Array PoolColorArray";

pub const OLD_FUNCTIONS: &str = "sin cos tan sinh cosh tanh asin acos atan atan2 sqrt fmod fposmod posmod floor ceil round \
    abs sign pow log exp is_nan is_inf is_equal_approx is_zero_approx ease decimals step_decimals stepify lerp \
    lerp_angle inverse_lerp range_lerp smoothstep move_toward dectime randomize randi randf rand_range seed rand_seed \
    deg2rad rad2deg linear2db db2linear polar2cartesian cartesian2polar wrapi wrapf max min clamp nearest_po2 weakref \
    funcref convert typeof type_exists char ord str print printt prints printerr printraw print_debug push_error \
    push_warning var2str str2var var2bytes bytes2var range load inst2dict dict2inst validate_json parse_json to_json \
    hash Color8 ColorN print_stack get_stack instance_from_id len is_instance_valid deep_equal";

/// The keywords after which an expression starts, so that a `-` there is a sign and a `(` opens no call.
pub const OPERATOR_WORDS: &str =
    "and or not in is as if elif else for while return match when await extends";
