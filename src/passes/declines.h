// Why rewrites left nodes alone. Nothing is recorded unless a DeclineLog is open on the thread that loads the model.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace ferrule::passes {

struct Decline {
  std::string rewrite;
  std::string node;  // such as "Conv node 'stem'"
  std::string reason;
};

class DeclineLog {
 public:
  DeclineLog();
  ~DeclineLog();
  DeclineLog(const DeclineLog&) = delete;
  DeclineLog& operator=(const DeclineLog&) = delete;

  // In order, with the last reason for each node and rewrite. A node that another rewrite then replaced is left out.
  std::vector<Decline> declines() const;

  // Null unless one is open.
  static DeclineLog* current();
  void note_decline(std::string_view rewrite, const Node& node, std::string_view reason);
  void note_replaced(const Node& node);

 private:
  struct Entry {
    EdgePtr output;  // stands for the node, whose address a later one may get
    Decline decline;
  };

  DeclineLog* outer_;
  std::vector<Entry> entries_;  // a replaced node has one without a rewrite
};

// For rewrites that do not use the matcher.
void note_decline(std::string_view rewrite, const Node& node, std::string_view reason);

}  // namespace ferrule::passes
