// Classes with virtual functions, and no headers.
struct Shape {
    virtual int sides();
    virtual int area(int scale);
};
struct Square : Shape {
    int length = 3;
    int sides() override;
    int area(int scale) override;
};
int Shape::sides() { return 0; }
int Shape::area(int scale) { return scale - 77; }
int Square::sides() { return 4; }
int Square::area(int scale) { return length * length * scale; }

#ifdef _WIN32
#define API __declspec(dllexport)
#else
#define API __attribute__((visibility("default")))
#endif
namespace geometry {
API int more_sides(Shape *shape) { return shape->sides() + 1; }
API Shape *unit() {
    static Square square;
    return &square;
}
}
