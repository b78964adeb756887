// Two threads make, parse, count and store web logs, for as many seconds as the argument says.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

using Clock = std::chrono::steady_clock;
using Total = std::pair<std::string, long>;

static std::string make_log(std::minstd_rand &random)
{
	std::ostringstream log;

	for (int i = 0; i < 2000; i++)
		log << random() % 5000 << " /items/" << random() % 900 << ' ' << random() % 1000000
		    << '\n';
	return log.str();
}

static std::vector<Total> rank(const std::string &text)
{
	static const std::regex request(R"((\d+) /\w+/(\d+) (\d+))");
	std::map<std::string, long> totals;
	std::istringstream log(text);
	std::smatch fields;

	for (std::string line; std::getline(log, line);)
		if (std::regex_match(line, fields, request))
			totals[fields[2]] += std::stol(fields[3]);

	std::vector<Total> items(totals.begin(), totals.end());

	std::sort(items.begin(), items.end(),
		  [](const Total &a, const Total &b) { return a.second > b.second; });
	return items;
}

static void work(int id, double seconds)
{
	auto end = Clock::now() + std::chrono::duration<double>(seconds);
	std::ofstream file("top-" + std::to_string(id));
	std::minstd_rand random(id + 1);

	while (Clock::now() < end) {
		std::vector<Total> items = rank(make_log(random));

		items.resize(100);
		for (const Total &item : items)
			file << item.first << std::endl;
	}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;

	double seconds = std::stod(argv[1]);
	std::thread other(work, 1, seconds);

	work(0, seconds);
	other.join();
}
