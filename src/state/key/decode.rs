//! An encoded key as JSON. The names of its fields were never stored, so a struct comes back as a list.

use serde_json::{Value, json};

use super::Tag;

type Spell<'a> = &'a dyn Fn(&[u8]) -> Value;

/// `spell` is given each text, which may have been any bytes.
pub(crate) fn decode(mut encoded: &[u8], spell: Spell<'_>) -> Option<Value> {
    let first = part(&mut encoded, spell)?;
    // An enum's data follows its variant.
    if encoded.is_empty() { Some(first) } else { Some(json!([first, decode(encoded, spell)?])) }
}

fn part(rest: &mut &[u8], spell: Spell<'_>) -> Option<Value> {
    use Tag::*;
    let tags = [None, Some, Unit, Bool, Unsigned, Negative, Wide, Float, Text, Variant, Start, End, Skipped];
    Option::Some(match tags.get(usize::from(*rest.split_off_first()?))? {
        None | Unit | Skipped | End => Value::Null,
        Some => part(rest, spell)?,
        Bool => (fixed(rest)? != [0]).into(),
        Unsigned => u64::from_le_bytes(fixed(rest)?).into(),
        Negative => i64::from_le_bytes(fixed(rest)?).into(),
        Wide => format!("{:#034x}", u128::from_le_bytes(fixed(rest)?)).into(),
        Float => f64::from_le_bytes(fixed(rest)?).into(),
        Text => spell(sized(rest)?),
        Variant => String::from_utf8_lossy(sized(rest)?).into(),
        Start => {
            let parts = std::iter::from_fn(|| (*rest.first()? != End as u8).then(|| part(rest, spell)));
            let parts = parts.collect::<Option<Vec<_>>>()?;
            rest.split_off_first().map(|_| json!(parts))?
        }
    })
}

fn fixed<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match fixed(rest)? {
        [u8::MAX] => u64::from_le_bytes(fixed(rest)?).try_into().ok()?,
        [short] => short.into(),
    };
    rest.split_off(..length)
}
