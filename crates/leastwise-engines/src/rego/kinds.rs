//! The type of an expression, where that shows in the expression itself.

use regorus::unstable::{ArithOp, Expr};

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Set,
    Object,
}

const RESULTS: [(Kind, &str); 4] = [
    (
        Kind::Number,
        "abs ceil count floor indexof product round sum to_number strings.count units.parse \
         units.parse_bytes time.now_ns time.add_date time.parse_rfc3339_ns time.parse_duration_ns \
         semver.compare",
    ),
    (
        Kind::String,
        "concat format_int lower upper replace sprintf substring trim trim_left trim_prefix \
         trim_right trim_space trim_suffix type_name regex.replace strings.replace_n \
         strings.reverse time.weekday json.marshal yaml.marshal base64.encode base64.decode \
         hex.encode hex.decode urlquery.encode urlquery.decode",
    ),
    (
        Kind::Boolean,
        "contains startswith endswith is_array is_boolean is_null is_number is_object is_set \
         is_string glob.match regex.match regex.is_valid json.is_valid net.cidr_contains \
         net.cidr_intersects strings.any_prefix_match strings.any_suffix_match",
    ),
    (
        Kind::Array,
        "split sort indexof_n array.concat array.reverse array.slice numbers.range regex.split \
         regex.find_n time.date time.clock",
    ),
];

/// `is_own` says whether the rules define a function of that name.
pub(super) fn of(expr: &Expr, is_own: &dyn Fn(&str) -> bool) -> Option<Kind> {
    Some(match expr {
        Expr::Null { .. } => Kind::Null,
        Expr::Bool { .. } | Expr::BoolExpr { .. } | Expr::Membership { .. } => Kind::Boolean,
        // It also takes one set from another.
        Expr::ArithExpr { op: ArithOp::Sub, .. } => return None,
        Expr::Number { .. } | Expr::ArithExpr { .. } | Expr::UnaryExpr { .. } => Kind::Number,
        Expr::String { .. } | Expr::RawString { .. } => Kind::String,
        Expr::Array { .. } | Expr::ArrayCompr { .. } => Kind::Array,
        Expr::Set { .. } | Expr::SetCompr { .. } | Expr::BinExpr { .. } => Kind::Set,
        Expr::Object { .. } | Expr::ObjectCompr { .. } => Kind::Object,
        Expr::Call { fcn, .. } => {
            let name = Some(fcn.span().text()).filter(|name| !is_own(name))?;
            RESULTS.iter().find(|(_, names)| names.split(' ').any(|known| known == name))?.0
        }
        _ => return None,
    })
}
