// Another name for the header below.
#pragma once

#include "cucim/plan/plan.h"
