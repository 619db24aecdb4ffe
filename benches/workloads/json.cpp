// Builds a document, and takes it through text, CBOR, flattening and a patch.
#include <iostream>
#include <nlohmann/json.hpp>

int main() {
  using nlohmann::json;
  json stations;
  for (int i = 0; i < 12000; i++)
    stations.push_back({{"name", "station \"" + std::to_string(i * 7919 % 10007) + '"'},
                        {"position", {i / 7.0, -i / 13.0}},
                        {"open", i % 3 != 0},
                        {"lines", {{"first", i % 11}, {"last", nullptr}}}});
  json changed = json::from_cbor(json::to_cbor(json::parse(stations.dump(2))));
  for (std::size_t i = 0; i < changed.size(); i += 5) changed[i]["lines"]["last"] = i;
  json patch = json::diff(stations, changed);
  std::cout << changed.dump().size() << ' ' << changed.flatten().size() << ' ' << patch.size() << ' '
            << (stations.patch(patch) == changed) << '\n';
  try {
    std::cout << json::parse("[1, 2,");
  } catch (const json::parse_error &error) {
    std::cout << error.byte << '\n';
  }
}
