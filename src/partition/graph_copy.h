#pragma once

#include "graph/graph_copy.h"
