// UTF-8 text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule {

struct Character {
  std::int32_t code;  // negative for a byte that starts no valid character
  size_t size;
};

// `text` is not empty.
Character first_character(std::string_view text);

bool is_utf8(std::string_view text);
// Fails unless it is.
void check_utf8(std::string_view text);
size_t count_characters(std::string_view text);

// By Unicode's White_Space property.
bool is_space(std::int32_t code);

enum class LetterCase { Unchanged, Lower, Upper };

// Maps each character to one character. Turkish and Azerbaijani pair i with a dotted capital.
std::string with_case(std::string_view text, LetterCase letter_case, bool is_turkic);

}  // namespace ferrule
