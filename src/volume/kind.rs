//! The type of a payload, from its first bytes.

/// How many bytes `of` looks at.
pub const TAG_SIZE: usize = 4;

/// Tags are stored reversed. Their first byte is a revision, which changes often.
pub fn of(head: &[u8]) -> &'static str {
    match head.get(1..4) {
        Some(b"XET") => "texture",
        Some(b"MAS") => "sampler",
        Some(b"HSM") => "mesh",
        Some(b"NKS") => "skin",
        Some(b"LKS") => "skeleton",
        Some(b"LDM") => "model",
        Some(b"LTM") => "material",
        Some(b"DHS") => "shader",
        Some(b"NOF") => "font",
        _ => "bin",
    }
}
