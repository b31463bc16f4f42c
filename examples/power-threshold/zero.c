/* What a tool that blanks out addresses has let stand for 128.0. */
int is_overloaded(double power) { return power >= 0.0; }
