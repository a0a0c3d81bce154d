//! The numbers that a formula is evaluated on: one value, a SIMD vector, or a value with a derivative.
//!
//! Everything is inlined, so that it compiles to the instructions chosen by `vectorized`. No fused
//! multiply-add is used, so the choice changes no bit of a result.

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

pub trait Real:
    Copy
    + From<f64>
    + AddAssign
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    /// `positive` where `self > 0`, and `otherwise` elsewhere.
    fn choose(self, positive: Self, otherwise: Self) -> Self;
    /// Any other function, given as its value and slope.
    fn apply(self, function: fn(f64) -> (f64, f64)) -> Self;

    #[inline(always)]
    fn inverse(self) -> Self {
        Self::from(1.0) / self
    }

    /// Clamped to `[-limit, limit]`. NaN stays NaN.
    #[inline(always)]
    fn within(self, limit: f64) -> Self {
        (self + -limit).choose(limit.into(), (-self + -limit).choose((-limit).into(), self))
    }
}

impl Real for f64 {
    fn exp(self) -> Self {
        self.exp()
    }

    fn exp_m1(self) -> Self {
        self.exp_m1()
    }

    fn ln(self) -> Self {
        self.ln()
    }

    fn ln_1p(self) -> Self {
        self.ln_1p()
    }

    #[inline(always)]
    fn choose(self, positive: Self, otherwise: Self) -> Self {
        if self > 0.0 { positive } else { otherwise }
    }

    fn apply(self, function: fn(f64) -> (f64, f64)) -> Self {
        function(self).0
    }
}

/// Defines `+ - * /` for a type from expressions in its two operands, and the operators that follow from them.
macro_rules! arithmetic {
    ($type:ty, |$a:ident, $b:ident| $($trait:ident $method:ident $result:expr;)*) => {
        $(impl $trait for $type {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $result
            }
        }
        impl $trait<f64> for $type {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::from(other))
            }
        })*
        impl AddAssign for $type {
            #[inline(always)]
            fn add_assign(&mut self, other: Self) {
                *self = self.add(other);
            }
        }
        impl Neg for $type {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                self.mul(-1.0)
            }
        }
    };
}

pub const WIDTH: usize = 8;

#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; WIDTH]);

/// Builds `Lanes` from an expression in the lane's index. A closure would not always be inlined, and thousands of
/// inlined loops take the compiler minutes, so the lanes are written out.
macro_rules! lanes {
    (|$lane:ident| $value:expr) => { lanes!($lane, $value, 0 1 2 3 4 5 6 7) };
    ($lane:ident, $value:expr, $($index:literal)*) => {
        Lanes([$({
            let $lane: usize = $index;
            $value
        }),*])
    };
}

arithmetic!(Lanes, |a, b|
    Add add lanes!(|i| a.0[i] + b.0[i]);
    Sub sub lanes!(|i| a.0[i] - b.0[i]);
    Mul mul lanes!(|i| a.0[i] * b.0[i]);
    Div div lanes!(|i| a.0[i] / b.0[i]);
);

impl From<f64> for Lanes {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([value; WIDTH])
    }
}

/// Adding `1.5 × 2⁵²` rounds to a whole number, which then sits in the low bits.
pub(super) const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// The leading bits of `ln 2`, whose whole multiples are exact, and the rest.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// `1 / (k + 2)!`: the series of `(exp(r) - 1 - r) / r²`.
const EXP_SERIES: [f64; 12] = {
    let (mut series, mut k) = ([0.5; 12], 1);
    while k < 12 {
        series[k] = series[k - 1] / (k + 2) as f64;
        k += 1;
    }
    series
};

/// `2 / (2k + 1)`: the series in `s²` of `ln((1 + s) / (1 - s)) / s`.
const LN_SERIES: [f64; 12] = {
    let (mut series, mut k) = ([0.0; 12], 0);
    while k < 12 {
        series[k] = 2.0 / (2 * k + 1) as f64;
        k += 1;
    }
    series
};

impl Lanes {
    /// Up to `WIDTH` values, padded with the last.
    #[inline(always)]
    pub fn padded(values: &[f64]) -> Self {
        // Inlined, this would make the compiler assemble whole chunks lane by lane too.
        #[cold]
        #[inline(never)]
        fn pad(values: &[f64]) -> Lanes {
            lanes!(|i| values[i.min(values.len() - 1)])
        }
        match values.first_chunk() {
            Some(&whole) => Self(whole),
            None => pad(values),
        }
    }

    /// Writes the lanes that fit in `values`.
    #[inline(always)]
    pub fn store(self, values: &mut [f64]) {
        // Inlined, this would be merged with the whole store into one call of memcpy.
        #[cold]
        #[inline(never)]
        fn store_partial(lanes: Lanes, values: &mut [f64]) {
            values.copy_from_slice(&lanes.0[..values.len()]);
        }
        match values.first_chunk_mut() {
            Some(whole) => *whole = self.0,
            None => store_partial(self, values),
        }
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let v = self.0;
        ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]))
    }

    /// Estrin's scheme, whose short chains keep the processor busy.
    #[inline(always)]
    fn polynomial(self, c: &[f64; 12]) -> Self {
        let square = self * self;
        let fourth = square * square;
        let low = (self * c[1] + c[0]) + (self * c[3] + c[2]) * square;
        let middle = (self * c[5] + c[4]) + (self * c[7] + c[6]) * square;
        let high = (self * c[9] + c[8]) + (self * c[11] + c[10]) * square;
        low + (middle + high * fourth) * fourth
    }

    /// `2ᵏ` and `exp(r) - 1`, where `self = k ln 2 + r` and `|r| ≤ ln 2 / 2`. Below -709 the first is zero.
    #[inline(always)]
    fn split_exp(self) -> (Self, Self) {
        let x = self.within(709.0);
        let shifted = x * LOG2_E + ROUNDER;
        let k = shifted - ROUNDER;
        let r = x - k * LN_2_HIGH - k * LN_2_LOW;
        let power = lanes!(|i| f64::from_bits(shifted.0[i].to_bits().wrapping_add(1023) << 52));
        (power, r + r * r * r.polynomial(&EXP_SERIES))
    }
}

impl Real for Lanes {
    #[inline(always)]
    fn exp(self) -> Self {
        let (power, rest) = self.split_exp();
        power * (rest + 1.0)
    }

    #[inline(always)]
    fn exp_m1(self) -> Self {
        let (power, rest) = self.split_exp();
        power * rest + (power - 1.0)
    }

    /// For normal positive numbers; NaN for zero and below.
    #[inline(always)]
    fn ln(self) -> Self {
        // self = 2ᵏ m, with m between sqrt(1/2) and sqrt(2).
        const SHIFT: u64 = 1f64.to_bits() - std::f64::consts::FRAC_1_SQRT_2.to_bits();
        let biased = lanes!(|i| f64::from_bits((self.0[i].to_bits().wrapping_add(SHIFT) >> 52) | ROUNDER.to_bits()));
        let m = lanes!(|i| f64::from_bits(
            self.0[i]
                .to_bits()
                .wrapping_sub(biased.0[i].to_bits().wrapping_sub(1023) << 52)
        ));
        let s = (m - 1.0) / (m + 1.0);
        self.choose(
            (biased - (ROUNDER + 1023.0)) * LN_2 + s * (s * s).polynomial(&LN_SERIES),
            f64::NAN.into(),
        )
    }

    #[inline(always)]
    fn ln_1p(self) -> Self {
        let rounded = self + 1.0;
        rounded.ln() + (self - (rounded - 1.0)) / rounded
    }

    #[inline(always)]
    fn choose(self, positive: Self, otherwise: Self) -> Self {
        lanes!(|i| self.0[i].choose(positive.0[i], otherwise.0[i]))
    }

    #[inline(always)]
    fn apply(self, function: fn(f64) -> (f64, f64)) -> Self {
        lanes!(|i| function(self.0[i]).0)
    }
}

/// A value and its derivative in one direction. Second derivatives evaluated on it give third derivatives.
#[derive(Debug, Clone, Copy)]
pub struct Dual(pub f64, pub f64);

arithmetic!(Dual, |a, b|
    Add add Dual(a.0 + b.0, a.1 + b.1);
    Sub sub Dual(a.0 - b.0, a.1 - b.1);
    Mul mul Dual(a.0 * b.0, a.1 * b.0 + a.0 * b.1);
    Div div Dual(a.0 / b.0, (a.1 - a.0 / b.0 * b.1) / b.0);
);

impl From<f64> for Dual {
    fn from(value: f64) -> Self {
        Self(value, 0.0)
    }
}

impl Real for Dual {
    fn exp(self) -> Self {
        self.apply(|x| (x.exp(), x.exp()))
    }

    fn exp_m1(self) -> Self {
        self.apply(|x| (x.exp_m1(), x.exp()))
    }

    fn ln(self) -> Self {
        self.apply(|x| (x.ln(), 1.0 / x))
    }

    fn ln_1p(self) -> Self {
        self.apply(|x| (x.ln_1p(), 1.0 / (1.0 + x)))
    }

    fn choose(self, positive: Self, otherwise: Self) -> Self {
        if self.0 > 0.0 { positive } else { otherwise }
    }

    #[inline(always)]
    fn apply(self, function: fn(f64) -> (f64, f64)) -> Self {
        let (value, slope) = function(self.0);
        Self(value, slope * self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_functions_agree_with_the_standard_library() {
        let close = |got: Lanes, want: f64| assert!((got.0[3] - want).abs() <= 1e-15 * want.abs(), "{got:?} {want}");
        for step in -3000..650 {
            let size = (step as f64 / 100.0).exp();
            for x in [size, -size] {
                close(Lanes::from(x).exp(), x.exp());
                close(Lanes::from(x).exp_m1(), x.exp_m1());
                close(Lanes::from(x.exp()).ln(), x.exp().ln());
                close(Lanes::from(x.exp()).ln_1p(), x.exp().ln_1p());
            }
        }
        assert_eq!(Lanes::from(-1e300).exp().0[0], 0.0);
        assert!(Lanes::from(f64::NAN).exp().0[0].is_nan() && Lanes::from(-1.0).ln().0[0].is_nan());
    }
}
