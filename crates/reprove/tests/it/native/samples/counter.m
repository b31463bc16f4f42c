// An Objective-C class with both kinds of method, and a category.
__attribute__((objc_root_class))
@interface Counter
@end
@implementation Counter
- (int)add:(int)amount { return amount + 4242; }
+ (int)limit { return 99; }
@end
@interface Remote
@end
@implementation Remote (Extras)
- (int)twice:(int)amount { return amount * 2; }
@end
