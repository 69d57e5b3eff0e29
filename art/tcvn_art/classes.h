// The input of ROOT's dictionary generator, with classes_def.xml.
#include "canvas/Persistency/Common/Wrapper.h"
#include "tcvn_art/products.h"
