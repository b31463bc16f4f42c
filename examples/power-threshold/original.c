/* Stands in for a program whose source is lost. */
int is_overloaded(double power) { return power >= 128.0; }
