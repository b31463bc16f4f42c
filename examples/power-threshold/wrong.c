/* The same instructions as the original. Only the constant that one of them points to is another. */
int is_overloaded(double power) { return power >= 64.0; }
